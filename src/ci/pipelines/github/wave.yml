  # An empty matrix is an error, so a wave without jobs is skipped. A failed wave does not stop the next.
  <<wave>>:
    name: ${{ matrix.name }}
    needs: [<<needs>>]
    if: ${{ !cancelled() && needs.spread.result == 'success' && needs.spread.outputs.<<wave>> != '[]' }}
    runs-on: ${{ vars.TFGRAPH_RUNS_ON || 'ubuntu-latest' }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.spread.outputs.<<wave>>) }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: ./.github/actions/tfgraph
        with:
          variables: ${{ secrets.TFGRAPH_VARIABLES }}
          stage: ${{ matrix.group }}
      - env:
          TICKET: ${{ matrix.ticket }}
        run: tfgraph ci job "$TICKET" --report "json=$RUNNER_TEMP/report.json"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: tfgraph-job-${{ matrix.number }}
          path: ${{ runner.temp }}/report.json
          overwrite: true
