import pytest

from hubspoke.doctor import generators

HEAD = "apiVersion: viaduct.ai/v1\nkind: ksops\nmetadata: {name: secrets}\n"
LISTED = "generators: [./sops/generator.yaml]"


@pytest.mark.parametrize(
    ("generator", "kustomization", "expected"),
    [
        ("files: [secret.enc.yaml]", LISTED, None),
        ("secretFrom: [{metadata: {name: a}, files: [key=secret.enc.yaml]}]", LISTED, None),
        ("files: [secret.enc.yaml]\n---\nkind: Other", LISTED, None),
        ("secretFrom:\n- metadata: {name: a}\nfiles: [secret.enc.yaml]", LISTED, "indent `files` into"),
        ("secretFrom: [a]", LISTED, "no file in secretFrom[0]"),
        ("file: [secret.enc.yaml]", LISTED, "names no file"),
        ("files: secret.enc.yaml", LISTED, "names no file"),
        ("files: [gone.enc.yaml]", LISTED, "'gone.enc.yaml', which is not there"),
        ("files: [secret.enc.yaml]", "resources: [sops/generator.yaml]", "never runs"),
        ("files: [", LISTED, "could not be read"),
    ],
)
def test_a_generator(tmp_path, generator, kustomization, expected):
    (tmp_path / "sops").mkdir()
    (tmp_path / "sops/generator.yaml").write_text(HEAD + generator)
    (tmp_path / "kustomization.yaml").write_text(kustomization)
    (tmp_path / "secret.enc.yaml").write_text("sops: {}")
    (tmp_path / "template.yaml").write_text("{{ not yaml")
    found = [f"{finding.cause} {finding.fix}" for finding in generators.check(tmp_path)[1]]
    assert len(found) == (expected is not None)
    assert all(expected in text for text in found)
