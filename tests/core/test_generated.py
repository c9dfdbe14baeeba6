from deploy.generate import ROOT, files
from starter.cli.serve import sections


def test_the_crds_and_the_settings_page_match_the_models():
    generated = files()
    stale = [path for path, text in generated.items() if not path.exists() or path.read_text() != text]
    assert not stale, "run `make generate`"
    assert set((ROOT / "deploy/crds").rglob("*.yaml")) <= set(generated)


def test_every_setting_is_described_and_has_a_name_of_its_own():
    fields = [
        (section.variable(name), field)
        for section in sections()
        for name, field in section.model_fields.items()
    ]
    assert [variable for variable, field in fields if not field.description] == []
    assert len({variable for variable, _ in fields}) == len(fields)
