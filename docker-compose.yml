# Set POSTGRES_PASSWORD and SOILCAL_ADMIN_KEY in .env first: see docs/reference/operation.md.
name: soilcal

x-soilcal: &soilcal
  build: .
  init: true
  restart: unless-stopped
  environment: &environment
    SOILCAL_DATABASE_URL: ${SOILCAL_DATABASE_URL:-postgresql://soilcal@postgres/soilcal}
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    SOILCAL_BROKER_URL: ${SOILCAL_BROKER_URL:-redis://redis:6379/0}
    SOILCAL_BLOB_DIR: /data/blobs
    # From .env or the shell. One that is left empty has its default.
    SOILCAL_LOG_LEVEL: ${SOILCAL_LOG_LEVEL:-}
    SOILCAL_LEASE_SECONDS: ${SOILCAL_LEASE_SECONDS:-}
    SOILCAL_MAX_ATTEMPTS: ${SOILCAL_MAX_ATTEMPTS:-}
    SOILCAL_TASK_TIMEOUT_SECONDS: ${SOILCAL_TASK_TIMEOUT_SECONDS:-}
    SOILCAL_READER_TIMEOUT_SECONDS: ${SOILCAL_READER_TIMEOUT_SECONDS:-}
    SOILCAL_NICENESS: ${SOILCAL_NICENESS:-}
    SOILCAL_CACHED_MODELS: ${SOILCAL_CACHED_MODELS:-}
    SOILCAL_PRECOMPILE: ${SOILCAL_PRECOMPILE:-}
    SOILCAL_CLIENT_REQUESTS: ${SOILCAL_CLIENT_REQUESTS:-}
    SOILCAL_CLIENT_STREAMS: ${SOILCAL_CLIENT_STREAMS:-}
    SOILCAL_CLIENT_JOBS: ${SOILCAL_CLIENT_JOBS:-}
    SOILCAL_CLIENT_STORAGE_BYTES: ${SOILCAL_CLIENT_STORAGE_BYTES:-}
    SOILCAL_CORS_ORIGINS: ${SOILCAL_CORS_ORIGINS:-}
    SOILCAL_WEBHOOK_NETWORKS: ${SOILCAL_WEBHOOK_NETWORKS:-}
    SOILCAL_WEBHOOK_RETRY_SECONDS: ${SOILCAL_WEBHOOK_RETRY_SECONDS:-}
    SOILCAL_MAX_UPLOAD_BYTES: ${SOILCAL_MAX_UPLOAD_BYTES:-}
    SOILCAL_MAX_SPECTRA: ${SOILCAL_MAX_SPECTRA:-}
    SOILCAL_MAX_BANDS: ${SOILCAL_MAX_BANDS:-}
    SOILCAL_MAX_VALUES: ${SOILCAL_MAX_VALUES:-}
    SOILCAL_MAX_FILES: ${SOILCAL_MAX_FILES:-}
    SOILCAL_MAX_JSON_BYTES: ${SOILCAL_MAX_JSON_BYTES:-}
    SOILCAL_MAX_PREDICT_SPECTRA: ${SOILCAL_MAX_PREDICT_SPECTRA:-}
  volumes:
    - blobs:/data/blobs
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  migrate:
    <<: *soilcal
    command: [soilcal, migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: *soilcal
    command: [soilcal, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *environment
      SOILCAL_ADMIN_KEY: ${SOILCAL_ADMIN_KEY:?set SOILCAL_ADMIN_KEY in .env, 32 characters or more}
    ports:
      - ${SOILCAL_PUBLISH:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 5s
      start_period: 60s

  worker:
    <<: *soilcal
    command: [soilcal, worker]
    stop_grace_period: 60s
    deploy:
      replicas: ${SOILCAL_WORKERS:-2}
    healthcheck:
      test: [CMD, python, -c, "import os, redis; redis.from_url(os.environ['SOILCAL_BROKER_URL']).ping()"]
      interval: 30s
      timeout: 10s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: soilcal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, soilcal]
      interval: 5s
      retries: 20

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes"]
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
      retries: 20

volumes:
  blobs:
  postgres:
  redis:
