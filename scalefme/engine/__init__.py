"""Tasks, shards, the shuffle and kept stages: what every method runs on."""
