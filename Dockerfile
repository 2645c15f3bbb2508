# On arm64, cubist has no wheel and is compiled. The compiler stays in this stage.
FROM python:3.14-slim AS build

RUN apt-get update && apt-get install --yes --no-install-recommends build-essential
COPY . /src
RUN python -m venv /opt/soilcal \
    && /opt/soilcal/bin/pip install --no-cache-dir -c /src/constraints.txt /src

FROM python:3.14-slim

# rasterio's wheels leave expat to the system.
RUN apt-get update && apt-get install --yes --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists
# A named volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home soilcal \
    && install -d -o soilcal -g soilcal -m 700 /data /data/blobs
COPY --from=build /opt/soilcal /opt/soilcal

USER soilcal
WORKDIR /home/soilcal
ENV PATH=/opt/soilcal/bin:$PATH SOILCAL_HOME=/data NUMBA_CACHE_DIR=/home/soilcal/kernels
RUN python -m soilcal.precompile

EXPOSE 8000
CMD ["soilcal", "serve", "--host", "0.0.0.0"]
