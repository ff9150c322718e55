# For trials and tests: it asks for no token, and its made-up machines go with the Pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vmoperator-mockprovider
  namespace: vmoperator-system
  labels:
    app.kubernetes.io/name: vmoperator-mockprovider
spec:
  # Two Pods at once would be two providers behind one address.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: vmoperator-mockprovider
  template:
    metadata:
      labels:
        app.kubernetes.io/name: vmoperator-mockprovider
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: mockprovider
          image: vmoperator:dev
          imagePullPolicy: IfNotPresent
          args:
            - mock
            - --host=0.0.0.0
            - --port=8080
            - --state=/state/mock.db
            # With a random site, a new Pod would stall every object as ProviderChanged.
            - --site=vmoperator-mockprovider
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: state
              mountPath: /state
      volumes:
        - name: state
          emptyDir:
            sizeLimit: 256Mi
