  spread:
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ${{ vars.TFGRAPH_RUNS_ON || 'ubuntu-latest' }}
    outputs:
      wave1: ${{ steps.spread.outputs.wave1 }}
      wave2: ${{ steps.spread.outputs.wave2 }}
      wave3: ${{ steps.spread.outputs.wave3 }}
      jobs: ${{ steps.spread.outputs.jobs }}
      warnings: ${{ steps.spread.outputs.warnings }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: ./.github/actions/tfgraph
        with:
          variables: ${{ secrets.TFGRAPH_VARIABLES }}
      - id: spread
        run: tfgraph ci github --stages --since "origin/$GITHUB_BASE_REF" --max-jobs <<max_jobs>> >>"$GITHUB_OUTPUT"
