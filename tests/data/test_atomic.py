import pytest

import outlive as ol
from outlive.data.atomic import atomic_path, check_output, write_text


def test_ctrl_c_leaves_the_old_file_and_nothing_else(tmp_path):
    path = write_text(tmp_path / "report.html", "old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    path, link = write_text(tmp_path / "new" / "model.json", "old"), tmp_path / "latest.json"
    path.chmod(0o600)
    link.symlink_to(path)
    write_text(link, "new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_cohort_that_was_read_is_not_written_over_by_any_name(kidney, tmp_path):
    path, link = tmp_path / "cohort.csv", tmp_path / "link.csv"
    kidney.to_csv(path, index=False)
    link.symlink_to(path)
    fit, before = ol.aft("Surv(time, status) ~ age", path), path.read_bytes()
    for name in (path, link):
        with pytest.raises(ol.DataError, match="is an input"):
            ol.export(fit.table(), name)
    assert path.read_bytes() == before


def test_our_own_output_may_be_read_and_written_again(kidney, tmp_path):
    (path,) = ol.export(kidney, tmp_path / "table.csv")
    ol.export(ol.read(path).head(3), path)
    assert len(ol.read(path)) == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [("", "folder"), ("file/r.html", "not a folder"), ("r.pdf", "end in"), ("r" * 300, "Cannot")],
)
def test_a_place_that_cannot_be_written_is_refused(tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(ol.DataError, match=message):
        check_output(tmp_path / name, [".html"])
