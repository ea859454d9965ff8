# Ingest pipelines: open formats, and patience with slow network copies.
export: [dcp, icc, clf]
watch:
  give_up_seconds: 60
