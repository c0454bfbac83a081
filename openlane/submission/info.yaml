# Written by `tapegrad tapeout`. The title, author, top module and tiles come from the config's [tapeout].
yaml_version: 6

project:
  title: {{ title }}
  author: {{ author }}
  description: "Trains a transformer by itself: forward pass, backward pass and weight update, {{ "from PSRAM" if needs_pmod else "all on one die" }}"
  language: "Verilog"
  clock_hz: {{ clock_hz }}
  tiles: "{{ tiles }}"
  top_module: "{{ top }}"
  source_files:
{% for name in sources %}
    - "{{ name }}"
{% endfor %}

pinout:
{{ pinout | join("\n") }}
