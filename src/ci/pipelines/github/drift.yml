<<written>>
# Each night it fails for what was changed outside the code, or was merged and never applied.
name: tfgraph drift

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

env:
  TFGRAPH_STAGES: <<stages>>
  TFGRAPH_CACHE_URL: ${{ vars.TFGRAPH_CACHE_URL }}
  TFGRAPH_CACHE_KEY: ${{ secrets.TFGRAPH_CACHE_KEY }}

defaults:
  run:
    shell: bash
    working-directory: <<dir>>

jobs:
  drift:
    runs-on: ${{ vars.TFGRAPH_RUNS_ON || 'ubuntu-latest' }}
    strategy:
      fail-fast: false
      matrix:
        stage: <<stage_list>>
    steps:
      - uses: actions/checkout@v5
        with:
          ref: <<branch>>
          fetch-depth: 0
      - uses: ./.github/actions/tfgraph
        with:
          variables: ${{ secrets.TFGRAPH_VARIABLES }}
          stage: ${{ matrix.stage }}
      - env:
          STAGE: ${{ matrix.stage }}
        run: tfgraph ci drift "$STAGE" --report "markdown=$GITHUB_STEP_SUMMARY"
