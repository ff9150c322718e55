from unit.packaging.test_chart import pod, render, template

HOME = "vmoperator-system"
CONFIGURATION = ("ValidatingWebhookConfiguration", None, f"vmoperator-plan-{HOME}")


def test_each_shard_is_asked_about_its_own_namespaces_under_one_certificate():
    rendered = render("--set=webhook.enabled=true,shards.east={a,no},shards.west={c}")
    names = rendered["Certificate", HOME, "vmoperator-webhook"]["spec"]["dnsNames"]
    hooks = rendered[CONFIGURATION]["webhooks"]
    for hook, (shard, served) in zip(
        hooks, {"east": ["a", "no"], "west": ["c"]}.items(), strict=True
    ):
        service = hook["clientConfig"]["service"]["name"]
        pods = rendered["Deployment", HOME, f"vmoperator-controller-manager-{shard}"]["spec"]
        assert (
            rendered["Service", HOME, service]["spec"]["selector"]
            == pods["selector"]["matchLabels"]
        )
        assert f"{service}.{HOME}.svc" in names
        assert hook["namespaceSelector"]["matchExpressions"][0]["values"] == served
        assert (hook["failurePolicy"], hook["sideEffects"]) == ("Ignore", "None")


def test_a_given_secret_needs_its_authority_and_no_cert_manager():
    given = "--set=webhook.enabled=true,webhook.secretName=mine"
    assert "webhook.caBundle together" in template(given).stderr

    rendered = render(given, "--set=webhook.caBundle=-----BEGIN CERTIFICATE-----")
    assert not any("cert-manager" in str(each) for each in rendered.values())
    assert "namespaceSelector" not in rendered[CONFIGURATION]["webhooks"][0]
    spec = pod(rendered)["spec"]
    assert spec["volumes"][-1]["secret"] == {"secretName": "mine", "optional": True}
    (container,) = spec["containers"]
    mounted = container["volumeMounts"][-1]["mountPath"]
    assert f"--webhook-cert-file={mounted}/tls.crt" in container["args"]


def test_a_pod_serves_the_webhook_until_its_service_has_dropped_it():
    (container,) = pod(render("--set=webhook.enabled=true"))["spec"]["containers"]
    assert container["lifecycle"]["preStop"]["sleep"]["seconds"] > 0
