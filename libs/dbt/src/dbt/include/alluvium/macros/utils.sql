{# dbt's macros for any database, where its own spelling is not Spark's. #}

{% macro alluvium__current_timestamp() -%}
  current_timestamp()
{%- endmacro %}

{% macro alluvium__snapshot_string_as_time(timestamp) -%}
  cast({{ adapter.literal(timestamp | string) }} as timestamp)
{%- endmacro %}

{% macro alluvium__snapshot_hash_arguments(args) -%}
  md5(concat_ws('|', {% for arg in args %}coalesce(cast({{ arg }} as string), ''){{ ', ' if not loop.last }}{% endfor %}))
{%- endmacro %}

{% macro alluvium__escape_single_quotes(expression) -%}
  {{ expression | replace("'", "\\'") }}
{%- endmacro %}

{% macro alluvium__safe_cast(field, type) -%}
  try_cast({{ field }} as {{ type }})
{%- endmacro %}

{% macro alluvium__dateadd(datepart, interval, from_date_or_timestamp) -%}
  timestampadd({{ datepart }}, {{ interval }}, {{ from_date_or_timestamp }})
{%- endmacro %}

{# dbt counts the boundaries that lie between the two, and `timestampdiff` counts whole units. #}
{% macro alluvium__datediff(first_date, second_date, datepart) -%}
  timestampdiff({{ datepart }}, date_trunc('{{ datepart }}', {{ first_date }}), date_trunc('{{ datepart }}', {{ second_date }}))
{%- endmacro %}

{% macro alluvium__array_construct(inputs, data_type) -%}
  {% if inputs %}array({{ inputs | join(', ') }}){% else %}cast(array() as array<{{ data_type }}>){% endif %}
{%- endmacro %}

{% macro alluvium__array_concat(array_1, array_2) -%}
  concat({{ array_1 }}, {{ array_2 }})
{%- endmacro %}
