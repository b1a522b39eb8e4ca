# From the top of the checkout:
#   docker build -f deploy/Dockerfile -t rgscale .
#   docker run --rm -u "$(id -u)" -v "$PWD:/data" rgscale rgscale demo
#   apptainer build rgscale.sif docker-daemon:rgscale:latest
FROM python:3.11-slim

# Apptainer runs as any user, on a read-only image, with the host's home folder in view.
ENV PYTHONNOUSERSITE=1 MPLCONFIGDIR=/tmp/matplotlib

COPY pyproject.toml requirements-dev.txt README.md LICENSE /source/
COPY rgscale /source/rgscale
RUN pip install --no-cache-dir --constraint /source/requirements-dev.txt /source \
    && rm -r /source \
    && useradd --create-home astronomer

USER astronomer
WORKDIR /data
CMD ["rgscale", "--help"]
