# Runs scripts/hardware-check.sh on GitHub's Arm runner. Start it by hand, from the Actions tab.
name: Hardware check

on: workflow_dispatch

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      # Ubuntu forbids all counting by default. The check itself needs no root.
      - name: Allow counting, and reads from user space
        run: sudo sysctl -ew kernel.perf_event_paranoid=2 kernel.perf_user_access=1

      - name: Install the analyzer
        run: make .venv/installed

      - name: Check
        run: scripts/hardware-check.sh hardware-check

      - name: Upload the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: hardware-check
          path: hardware-check
