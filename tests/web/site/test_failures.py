"""What an error page may give away, and to whom."""

from tests.support.server import reading


def test_damage_is_explained_to_an_admin_and_in_the_log(world, server, visitor, admin):
    world.load(range(3))
    with reading(world.location) as reader, reader.store.writing():
        reader.store.db.run("UPDATE job SET report = '{cut'")
    assert "damaged" not in visitor.get("/job/1", status=503).text()
    assert "is damaged" in server.log
    assert "filemend verify" in admin.get("/jobs", status=503).text()
    assert visitor.get("/changelog").links()


def test_a_token_in_the_search_box_is_not_repeated(world, visitor):
    token = world.tokens["curator"]
    assert token not in visitor.get("/search", q=token).response.text
