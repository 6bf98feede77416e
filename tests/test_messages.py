"""Messages name Python's arguments in Python, and options on the command line."""

import inspect
import re

import click
import dask
import pytest
from distributed import Client

import kinxr
from kinxr.cli import main
from kinxr.io.tables.layout import Options
from kinxr.messages import command_line, worded_options
from kinxr.spelling import FOREIGN, FUNCTIONS, SWITCHES, argument_of, phrases

OPTIONS = {
    name: own
    for command in main.commands.values()
    for own in command.params
    if isinstance(own, click.Option)
    for name in own.opts + own.secondary_opts
}


def test_every_option_in_a_message_is_a_real_option_and_a_real_argument():
    public = [getattr(kinxr, name) for name in kinxr.__all__ if name != "KinxrError"]
    arguments = {name for own in (*public, Options) for name in inspect.signature(own).parameters}
    text = "\n".join(phrases())
    named = set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text)) - FOREIGN
    assert {"--threshold", "--first-locus", "--memory"} <= named
    assert named - OPTIONS.keys() == set()
    assert {argument_of(option) for option in named} - arguments == set()
    assert {o for o in named if OPTIONS[o].is_flag != (argument_of(o) in SWITCHES)} == set()
    commands = set(re.findall(r"`kinxr (\w+)`", text))
    assert commands - main.commands.keys() == set()
    assert {FUNCTIONS.get(name, name) for name in commands} - set(kinxr.__all__) == set()


@pytest.mark.parametrize(
    "name", ["--threshold", "a --overwrite b", "--format structure", "`kinxr qc`"]
)
def test_a_file_keeps_its_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = kinxr.simulate_cohort(60, 2)
    kinxr.save(cohort, name)
    with pytest.raises(kinxr.KinxrError) as caught:
        kinxr.save(cohort, name)
    assert str(caught.value) == f"{name} exists. Choose another name, or use `overwrite=True`."
    with command_line():
        assert str(caught.value) == f"{name} exists. Choose another name, or use --overwrite."


def test_values_are_spelled_as_python_takes_them():
    options = "--rows 2 --missing=-9 --missing 00 --first-locus 'Fish --ID' --no-prune"
    assert worded_options(options) == (
        "`rows=2, missing=['-9', '00'], first_locus='Fish --ID', prune=False`"
    )
    with command_line():
        assert worded_options(options) == options


def test_notices_are_worded_for_their_reader(caplog, run, tmp_path):
    cohort = kinxr.simulate_cohort(60, 40)
    names = ["X", *cohort["contig_id"].values[1:]]
    kinxr.save(cohort.assign(contig_id=("contigs", names)), tmp_path / "c.vcz")
    kinxr.open_dataset(tmp_path / "c.vcz").kin.model()
    assert "`keep_sex_chromosomes=True` keeps them" in caplog.text
    assert "--keep-sex-chromosomes keeps them" in run("frequencies", tmp_path / "c.vcz").stderr


def test_an_error_from_a_worker_is_worded_by_the_client(cluster):
    task = dask.delayed(lambda: kinxr.simulate_cohort(5, 2, kin={}).kin.model())()
    with Client(cluster), pytest.raises(kinxr.KinxrError, match="lower `min_samples`") as caught:
        task.compute()
    with command_line():
        assert "lower --min-samples" in str(caught.value)
