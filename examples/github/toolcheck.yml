# Copy this to .github/workflows/. It expects otel_toolcheck and pytest in requirements.txt.
name: toolcheck

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  tool-calls:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install --requirement requirements.txt

      - name: Contracts and snapshots in tests
        run: pytest

      - name: Fetch the last result of main
        uses: actions/cache/restore@v4
        with:
          path: reports/eval.json
          key: toolcheck-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: toolcheck-

      - name: Scenarios
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          earlier=()
          if [ -f reports/eval.json ]; then earlier=(--compare-to reports/eval.json); fi
          toolcheck eval scenarios.yaml --repeat 3 --min-pass-rate 0.9 "${earlier[@]}" \
            --out reports/eval.json --junit reports/eval.xml --markdown reports/eval.md \
            -- python run_agent.py

      - name: Keep the result of main
        if: github.event_name == 'push'
        uses: actions/cache/save@v4
        with:
          path: reports/eval.json
          key: toolcheck-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Show the report on the run's page
        if: ${{ !cancelled() && hashFiles('reports/eval.md') != '' }}
        run: cat reports/eval.md >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && hashFiles('reports/eval.md') != '' }}
        with:
          name: toolcheck
          path: reports/

  # A job of its own, so that the agent never runs beside a token that can write. A fork's pull request has no such token.
  comment:
    needs: tool-calls
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: toolcheck
          merge-multiple: true
      - if: hashFiles('eval.md') != ''
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file eval.md --edit-last --create-if-none
