"""A provider of made-up machines that speaks the HTTP protocol."""
