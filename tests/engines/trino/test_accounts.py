from tests.support.commands import doctor


def test_the_doctor_says_what_it_cannot_check(schema):
    report = doctor(schema.url)
    assert report.status == 0
    assert report.on("account").startswith("unchecked: Whether the user may write")
