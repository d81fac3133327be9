import pytest

from tests.scale.fleet import SECRET, build


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    return build(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="session")
def s3(fleet, tmp_path_factory):
    """Gives the address of a path in a bucket that holds the fleet's files."""
    from moto.server import ThreadedMotoServer
    from pyarrow.fs import FileSystem, copy_files

    nowhere = str(tmp_path_factory.mktemp("aws") / "none")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", nowhere)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", nowhere)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        options = f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"

        def address(path):
            return f"s3://made-up:{SECRET}@traces/{path}?{options}"

        store, _ = FileSystem.from_uri(address("") + "&allow_bucket_creation=true")
        for name in ("a", "b", "collector"):
            store.create_dir(f"traces/fleet/{name}")
            copy_files(str(fleet.folder / name), f"traces/fleet/{name}", destination_filesystem=store)
        yield address
        server.stop()
