"""What all the layers run on: threads, devices, shards, clusters, compiling, progress and limits."""
