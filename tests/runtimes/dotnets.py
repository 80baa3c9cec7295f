"""conda-forge's .NET, and Scenes.cs compiled for it."""

import json
import os
import subprocess
from pathlib import Path

from harness.conda import install

SOURCE = Path(__file__).with_name("Scenes.cs")
# It is installed without its dependencies, so it has no ICU.
ENVIRONMENT = os.environ | {
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
}


def root_of(version):
    packages = (f"dotnet-runtime={version}", f"dotnet-sdk={version}")
    return install(*packages, dependencies=False) / "lib/dotnet"


def compiler(version, program):
    """The command. It is quicker than `dotnet build`, and asks for no package."""
    root = root_of(version)
    [csc] = root.glob("sdk/*/Roslyn/bincore/csc.dll")
    references = root.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/System*.dll")
    flags = ["-nologo", "-optimize", "-warnaserror", f"-out:{program}"]
    flags += ["-define:NET9_0_OR_GREATER"] * (version >= 9)
    flags += [f"-reference:{reference}" for reference in references]
    return [root / "dotnet", csc, *flags, SOURCE]


def scenes(version):
    """The start of the command that runs it."""
    program = root_of(version) / "Scenes.dll"
    if not program.exists() or program.stat().st_mtime < SOURCE.stat().st_mtime:
        framework = {"name": "Microsoft.NETCore.App", "version": f"{version}.0.0"}
        options = json.dumps({"runtimeOptions": {"framework": framework}})
        program.with_suffix(".runtimeconfig.json").write_text(options)
        subprocess.check_call(compiler(version, program), env=ENVIRONMENT)
    return (program.with_name("dotnet"), program)
