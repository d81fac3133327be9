# The receiver. From the project's root: docker build -f collector/Dockerfile -t otel_toolcheck:0.2.0 .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY otel_toolcheck otel_toolcheck
COPY queries queries
RUN python -m venv /opt/toolcheck \
    && /opt/toolcheck/bin/pip install --no-cache-dir --constraint constraints.txt '.[server]'

FROM python:3.11-slim
COPY --from=build /opt/toolcheck /opt/toolcheck
RUN useradd --uid 10001 --user-group --home-dir /data toolcheck && install -d -o toolcheck -g toolcheck /data
ENV PATH=/opt/toolcheck/bin:$PATH TOOLCHECK_DB=/data/traces.duckdb
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 4317 4318
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4318/healthz')"]
ENTRYPOINT ["toolcheck"]
# This address needs $TOOLCHECK_TOKEN.
CMD ["serve", "--host", "0.0.0.0"]
