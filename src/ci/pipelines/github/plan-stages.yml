  plan:
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ${{ vars.TFGRAPH_RUNS_ON || 'ubuntu-latest' }}
    strategy:
      fail-fast: false
      matrix:
        stage: <<stage_list>>
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: ./.github/actions/tfgraph
        with:
          variables: ${{ secrets.TFGRAPH_VARIABLES }}
          stage: ${{ matrix.stage }}
      - env:
          STAGE: ${{ matrix.stage }}
        run: tfgraph ci plan "$STAGE" --since "origin/$GITHUB_BASE_REF" --report "json=$RUNNER_TEMP/report.json"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: tfgraph-job-${{ matrix.stage }}
          path: ${{ runner.temp }}/report.json
          overwrite: true
