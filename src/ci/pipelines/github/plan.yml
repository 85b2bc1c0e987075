<<written>>
# It plans a pull request in each stage, and keeps one comment up to date.
name: tfgraph plan

on:
  pull_request:
    branches: [<<branch>>]

concurrency:
  group: tfgraph-plan-${{ github.ref }}
  cancel-in-progress: true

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

# A fork's pull request gets no secret and cannot comment. Its merge is reviewed at each stage.
jobs:
<<jobs>>
  review:
    needs: [<<needs>>]
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ${{ vars.TFGRAPH_RUNS_ON || 'ubuntu-latest' }}
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: ./.github/actions/tfgraph
        with:
          variables: ${{ secrets.TFGRAPH_VARIABLES }}
      - uses: actions/download-artifact@v5
        with:
          pattern: tfgraph-job-*
          path: ${{ runner.temp }}/jobs
      - env:
          GITHUB_TOKEN: ${{ github.token }}
          <<expected>>
        run: >
          tfgraph ci review "$RUNNER_TEMP/jobs" --expect "$JOBS" --warnings="$WARNINGS" --since "origin/$GITHUB_BASE_REF"
          --report "html=$RUNNER_TEMP/report.html" --report "markdown=$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: tfgraph-report
          path: ${{ runner.temp }}/report.html
          overwrite: true
