import pytest

from talkover.errors import ConfigError, ProtocolError
from talkover.testing import Auth

FORMS = {"X-Api-Key": "x-api-key", "X-Api-Access-Key": "app-key", "Authorization": "bearer"}


def forms_tried(sim):
    return [form for shake in sim.handshakes for header, form in FORMS.items() if header in shake.headers]


async def test_a4_a_rotated_key_applies_to_the_next_connection(serve_duplex, place, monkeypatch):
    monkeypatch.setenv("MY_KEY", "first")
    gateway, sim = await serve_duplex(duplex={"api_key_env": "MY_KEY"})
    await place(gateway)
    monkeypatch.setenv("MY_KEY", "second")
    await place(gateway)
    assert [shake.headers["X-Api-Key"] for shake in sim.handshakes] == ["first", "second"]


@pytest.mark.parametrize("form", FORMS.values())
async def test_a5_a_named_form_works_alone_and_its_401_is_final(serve_duplex, place, monkeypatch, form):
    monkeypatch.setenv("DUPLEX_APP_KEY", "app")
    gateway, sim = await serve_duplex(
        sim={"auth": Auth(key="test-key", forms=[form])}, duplex={"auth_mode": form, "app_id": "7"}
    )
    await place(gateway)
    sim.auth = Auth(forms=set(FORMS.values()) - {form})
    with pytest.raises(ProtocolError, match="401"):
        await place(gateway)
    assert forms_tried(sim) == [form, form]


async def test_a5_auto_tries_each_form_and_remembers_the_one_that_worked(serve_duplex, place, monkeypatch):
    monkeypatch.setenv("DUPLEX_APP_KEY", "app")
    gateway, sim = await serve_duplex(sim={"auth": Auth(forms=["bearer"])}, duplex={"app_id": "7"})
    await place(gateway)
    await place(gateway)
    assert forms_tried(sim) == ["x-api-key", "app-key", "bearer", "bearer"]


async def test_a5_auto_skips_absent_credentials_and_moves_on_only_after_a_401(serve_duplex, place):
    gateway, sim = await serve_duplex(sim={"auth": Auth(key="another")})
    with pytest.raises(ProtocolError, match="x-api-key, bearer") as refusal:
        await place(gateway)
    assert "test-key" not in str(refusal.value)
    sim.auth = Auth(enabled=False)
    with pytest.raises(ProtocolError, match="403"):
        await place(gateway)
    assert forms_tried(sim) == ["x-api-key", "bearer", "x-api-key"]


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ({"api_key_env": "UNSET_KEY"}, "UNSET_KEY"),
        ({"auth_mode": "app-key", "app_id": "7"}, "DUPLEX_APP_KEY"),
        ({"auth_mode": "app-key"}, "app_id"),
    ],
)
async def test_a6_a_missing_credential_is_named_before_dialling(serve_duplex, table, named):
    with pytest.raises(ConfigError, match=named):
        await serve_duplex(duplex=table)
