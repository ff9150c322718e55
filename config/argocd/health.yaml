# A patch for Argo CD's ConfigMap argocd-cm. It covers every kind of the group: only this key takes
# a wildcard. If argocd-cm already has the key, add the entry below to it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations: |
    compute.example.com/*:
      health.lua: |
        local status = obj.status or {}
        if status.observedGeneration == obj.metadata.generation then
          local health = {Ready = "Healthy", Reconciling = "Progressing", Stalled = "Degraded"}
          -- At most one of the three conditions is True.
          for _, condition in ipairs(status.conditions or {}) do
            if health[condition.type] and condition.status == "True" then
              return {status = health[condition.type], message = condition.message}
            end
          end
        end
        return {status = "Progressing", message = "Waiting for the operator to see this generation."}
