name: gds
on: [push, workflow_dispatch]

jobs:
  gds:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: TinyTapeout/tt-gds-action@{{ shuttle }}
        with:
          pdk: {{ pdk }}
      # This run's layout is the one that is fabricated, so it must pass what `tapegrad harden` asks.
      - name: Sign off
        run: python signoff/signoff.py runs/wokwi

  precheck:
    needs: gds
    runs-on: ubuntu-24.04
    steps:
      - uses: TinyTapeout/tt-gds-action/precheck@{{ shuttle }}

  gl_test:
    needs: gds
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: TinyTapeout/tt-gds-action/gl_test@{{ shuttle }}

  viewer:
    needs: gds
    runs-on: ubuntu-24.04
    permissions:
      pages: write
      id-token: write
    steps:
      - uses: TinyTapeout/tt-gds-action/viewer@{{ shuttle }}
