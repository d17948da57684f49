<?xml version="1.0" encoding="UTF-8"?>
{% set idle = backends | selectattr("verdicts", "idle") | list %}
<testsuites name="convict" tests="{{ (findings | length) + (backends | length) }}" failures="{{ new }}" errors="{{ idle | length }}" skipped="{{ known }}">
  <testsuite name="backends" tests="{{ backends | length }}" failures="0" errors="{{ idle | length }}" skipped="0">
{% for backend in backends %}
    <testcase classname="backends" name="{{ backend.backend }} {{ backend.version }} judged cases">
{% if backend.verdicts is idle %}
      <error message="no case was judged"/>
{% endif %}
    </testcase>
{% endfor %}
  </testsuite>
  <testsuite name="findings" tests="{{ findings | length }}" failures="{{ new }}" errors="0" skipped="{{ known }}">
{% for f in findings %}
    <testcase classname="{{ f.backend }}.{{ f.op }}" name="{{ f.id }}">
{% if f.status == "new" %}
      <failure type="{{ f.verdict }}" message="{{ f.trigger | join(", ") }}: {{ f.message }}">{{ f.case }}</failure>
{% elif f.status == "known" %}
      <skipped message="known: {{ f.note | default(f.message) }}"/>
{% endif %}
{% if has_baseline %}
      <system-out>Got {{ "worse" if f.status == "new" else "better" }}: {{ f.case }}
{% for result in f.story.results %}
{{ result.who }}: {{ (result.verdict ~ ", ") if result.verdict else "" }}{{ result.what }}
{% endfor %}
      </system-out>
{% endif %}
    </testcase>
{% endfor %}
  </testsuite>
</testsuites>
