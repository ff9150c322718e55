import gc

# With thousands of tests and several SDKs loaded, collecting took a tenth of the suite's time.
gc.set_threshold(50_000)
