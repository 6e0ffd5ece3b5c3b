# One image for every role, the command line and Spark. Build it from the repository's root.

FROM python:3.11.17-bookworm AS build
COPY . /source
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/reservoir \
    && /opt/reservoir/bin/pip install --constraint /source/constraints.txt '/source[enhsp,semantic,spark]'

FROM python:3.11.17-slim-bookworm
# Java and procps are for Spark and ENHSP, and bubblewrap and git for sandboxes.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git openjdk-17-jre-headless openssl procps \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes its owner and mode from the folder that it is mounted on. Hadoop's image has none for its data.
RUN useradd --uid 1000 --user-group --create-home reservoir \
    && install -d -o reservoir -g reservoir /project /secrets/kafka /secrets/postgres /secrets/search /secrets/sql \
    && install -d -m 1777 /hdfs/namenode /hdfs/datanode
COPY --from=build /opt/reservoir /opt/reservoir
ENV PATH=/opt/reservoir/bin:$PATH
ENV HOME=/home/reservoir
ENV PYSPARK_PYTHON=/opt/reservoir/bin/python
ENV PYTHONUNBUFFERED=1
USER 1000:1000
WORKDIR /project
CMD ["reservoir", "--help"]
