#!/usr/bin/env bash
# Prints install.yaml, or with arguments the same for other Helm values. HELM names the program.
#   manifests/render.sh > manifests/install.yaml
set -euo pipefail

echo "# Rendered from the chart by manifests/render.sh. Install with: kubectl apply --server-side -f FILE"
# Helm versions differ in the blank lines that they leave between documents, and in where they put a FlowSchema.
"${HELM:-helm}" template fieldwarden "$(dirname "$0")/chart" --namespace fieldwarden --kube-version 1.30.0 \
  --set createNamespace=true "$@" | grep -v -e '^# Source: ' -e '^$' | awk '
    function flush() { if (document ~ /\nkind: FlowSchema\n/) last = document; else printf "%s", document; document = "" }
    $0 == "---" { flush() }
    { document = document $0 "\n" }
    END { flush(); printf "%s", last }'
