# A task for each partition, spread over the replicas. Replicas beyond the number of partitions are standbys.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../base

replicas:
  - {name: stream-perc, count: 4}

configMapGenerator:
  - name: stream-perc
    behavior: merge
    literals:
      - STREAM_PERC_PARALLEL=true
