"""Each module has a `run(job, **settings)`, which gets a process to itself."""
