# `cluster` runs the four services. `cronjob` runs each pipeline in one pod at its times, and nothing in between.
mode: cluster

# Required. No image is published: build deploy/Dockerfile and push it to a registry of yours.
image:
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required. Where the tables are, such as s3://bucket/lake.
storage: ""

# Variables for whatever reaches the storage, such as AWS_REGION, OTEL_SERVICE_NAME, or ALLUVIUM_<FLAG> for any other flag.
env: {}
# Secrets whose keys become variables, such as AWS_SECRET_ACCESS_KEY, ALLUVIUM_WEBHOOK or OTEL_EXPORTER_OTLP_HEADERS.
envSecrets: []
# Secrets for `secret('SCOPE', 'KEY')` in SQL and for pipelines' webhooks, as `SCOPE: name of the Secret`.
# Only the catalogs and what ingests get them.
secretScopes: {}

# Takes cloud credentials from the pod's role. Bind the role with an annotation of the service account.
instanceCredentials: false
serviceAccount:
  annotations: {}

# Pipelines by name. Give the SQL with --set-file pipelines.shop.sql=pipeline.sql.
pipelines: {}
#  shop:
#    sql: ...
#    set: {landing: s3://bucket/landing}
#    schedule: "0 * * * *"     # Without one, a cluster runs the pipeline continuously.
#    timeZone: Europe/Paris

logFormat: json
# An OTLP collector, such as https://collector:4317. Other OTEL_ variables go in `env` or `envSecrets`.
otlpEndpoint: ""
# A Secret whose ca.crt the collector's certificate is checked against, in place of the system's authorities.
otlpCaSecret: ""

# Unless it is 0, a Service of its own answers queries in PostgreSQL's protocol on this port.
postgresPort: 0

# Each `memoryMiB` below is a process's --memory. Its container requests, and is limited to, that much and this on top.
memoryOverhead:
  percent: 25
  fixedMiB: 256

podAnnotations: {}
nodeSelector: {}
tolerations: []

# ---- For `mode: cronjob` ----

job:
  memoryMiB: 2048
  cpu: "1"
  # The disk for what does not fit in memory.
  spill: 20Gi
  # Further tries after a failed flow. Invalid SQL is not tried again.
  retries: 2
  # A run that takes longer is stopped, so that it cannot hold up those after it.
  deadlineSeconds: 21600

# ---- For `mode: cluster` ----

# Required. A Secret whose key `url` is postgres://user:password@host/database.
databaseSecret: ""
# A Secret whose key `tokens` is the file for --tokens, and whose key `admin` is a token that deploys `pipelines`.
# Without one, the chart makes up tokens, and keeps them across upgrades.
tokensSecret: ""
# A Secret with tls.crt, tls.key and ca.crt, which turns on TLS, and mutual TLS between the services.
# The certificate needs the name of the chart's Service, and the usages serverAuth and clientAuth.
tlsSecret: ""

# What SQL may reach besides the lake's tables. The scopes of `secretScopes` are allowed too.
allow:
  paths: []
  hosts: []
  secrets: []

# Runs the Python of pipelines, such as UDFs.
python:
  enabled: false
  # The stage `python` of deploy/Dockerfile, or an image on top of it. Every pod then runs this one.
  image:
    # The default is image.repository.
    repository: ""
    # The default is the plain image's tag with -python after it, such as 0.1.0-python.
    tag: ""
  # How long one call may take.
  seconds: 600
  # Python is outside --memory, so each worker's container gets this much more.
  memoryMiB: 1024
  # Paths that the code must not open, besides those of the chart's secrets and of service accounts' tokens.
  hide: []
  # Hides no file, for nodes without Landlock.
  unconfined: false

leaseSeconds: 15
drainSeconds: 25

service:
  type: ClusterIP
  annotations: {}
  # Further names by which browsers reach the page, such as that of an Ingress.
  hostNames: []

# One leads, and the others stand by.
catalog:
  replicas: 2
  memoryMiB: 512
  cpu: 250m
  spill: 1Gi

# With autoscaling, `replicas` is the least number.
ingest:
  replicas: 2
  memoryMiB: 1024
  cpu: "1"
  spill: 10Gi
  autoscaling: {enabled: false, maxReplicas: 8, cpuPercent: 70}

transform:
  replicas: 2
  memoryMiB: 2048
  cpu: "1"
  spill: 20Gi
  autoscaling: {enabled: false, maxReplicas: 8, cpuPercent: 70}

merge:
  replicas: 2
  memoryMiB: 2048
  cpu: "1"
  spill: 20Gi
  autoscaling: {enabled: false, maxReplicas: 8, cpuPercent: 70}
