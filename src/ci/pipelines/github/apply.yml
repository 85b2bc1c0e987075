<<written>>
# After a merge it applies stage by stage. Started by hand, it plans every unit, which mends drift.
name: tfgraph apply

on:
  push:
    branches: [<<branch>>]
  workflow_dispatch:

# A stage's progress is a git ref.
permissions:
  actions: read
  contents: write
  id-token: write

env:
  TFGRAPH_STAGES: <<stages>>
  TFGRAPH_CACHE_URL: ${{ vars.TFGRAPH_CACHE_URL }}
  TFGRAPH_CACHE_KEY: ${{ secrets.TFGRAPH_CACHE_KEY }}

defaults:
  run:
    shell: bash
    working-directory: <<dir>>

# A cancelled job signals only its step's own process, so tfgraph takes the shell's place.
# Without `queue: max`, GitHub drops a job that waits for its group when another comes, which may be of an older commit.
jobs:
<<jobs>>
