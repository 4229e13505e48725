"""Each solver is a module here, whose ``solve`` takes a `Job` and returns an `Outcome`."""
