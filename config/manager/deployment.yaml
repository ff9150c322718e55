apiVersion: apps/v1
kind: Deployment
metadata:
  name: vmoperator-controller-manager
  namespace: vmoperator-system
  labels:
    app.kubernetes.io/name: vmoperator
    app.kubernetes.io/component: manager
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: vmoperator
      app.kubernetes.io/component: manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: vmoperator
        app.kubernetes.io/component: manager
    spec:
      serviceAccountName: vmoperator-controller-manager
      # A Service named vmoperator-* would set VMOPERATOR_* variables, which are the flags' own.
      enableServiceLinks: false
      # The image names the user. OpenShift gives its own, and refuses a Pod that names another.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: vmoperator
              app.kubernetes.io/component: manager
      containers:
        - name: manager
          image: vmoperator:dev
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --leader-elect
            - --http-address=:8081
          env:
            - name: VMOPERATOR_OPERATOR_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: http
              containerPort: 8081
          # The port opens only after the checks at start, which wait on the API server.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # No CPU limit: a throttled leader can miss the renewal of its Lease.
          resources:
            requests:
              cpu: 100m
              memory: 192Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # For the libvirt driver's keys while it connects, and for images that it fetches.
        - {name: tmp, emptyDir: {}}
