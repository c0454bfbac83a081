name: test
on: [push, workflow_dispatch]

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install -y iverilog
      - run: pip install -r test/requirements.txt
      - name: Train a tiny model through the pins
        working-directory: test
        run: |
          make
          grep -q '<testcase' results.xml
          ! grep -E '<(failure|error|skipped)' results.xml
