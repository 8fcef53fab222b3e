fixed:
  type: alluvium
prompts:
  server:
    hint: the catalog's address
    default: http://127.0.0.1:7410
  schema:
    hint: where dbt builds its models
  threads:
    hint: 1 or more
    type: int
    default: 4
