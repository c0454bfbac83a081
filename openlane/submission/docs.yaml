name: docs
on: [push, workflow_dispatch]

jobs:
  docs:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: TinyTapeout/tt-gds-action/docs@{{ shuttle }}
