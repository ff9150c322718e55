"""The driver for Amazon EC2.

Three things about EC2 shape it. Its reads lag, so each write is followed by reads until one shows
it. It has no transaction, so work of several requests leaves tags from which any later call can
finish it (`records`). And it reports no request for a size, only a type (`catalog`).
"""
