<?xml version="1.0" encoding="UTF-8"?>
{% set errors = 1 if not_whole else 0 %}
{% set skipped = new + known - failing %}
<testsuites name="convict" tests="{{ (findings | length) + 1 }}" failures="{{ failing }}" errors="{{ errors }}" skipped="{{ skipped }}">
  <testsuite name="run" tests="1" failures="0" errors="{{ errors }}" skipped="0">
    <testcase classname="run" name="the run is whole">
{% if not_whole %}
      <error message="{{ not_whole | join("; ") }}"/>
{% endif %}
    </testcase>
  </testsuite>
  <testsuite name="findings" tests="{{ findings | length }}" failures="{{ failing }}" errors="0" skipped="{{ skipped }}">
{% for f in findings %}
    <testcase classname="{{ f.backend }}.{{ f.op }}" name="{{ f.id }}">
{% if f.fails %}
      <failure type="{{ f.verdict }}" message="{{ f.trigger | join(", ") }}: {{ f.message }}">{{ f.case }}</failure>
{% elif f.status == "new" %}
      <skipped message="new, and no worse than the baseline: {{ f.message }}"/>
{% elif f.status == "known" %}
      <skipped message="known: {{ f.note or f.message }}"/>
{% endif %}
{% if f.worse or has_baseline %}
      <system-out>Got {{ "better" if f.status == "fixed" else "worse" }}{{ " (" ~ f.worse ~ ")" if f.worse else "" }}: {{ f.case }}
{% for result in f.story.results %}
{{ result.who }}: {{ (result.verdict ~ ", ") if result.verdict else "" }}{{ result.what }}
{% endfor %}
      </system-out>
{% endif %}
    </testcase>
{% endfor %}
  </testsuite>
</testsuites>
