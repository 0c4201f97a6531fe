"""Hands a state to PowerShell and reads the next one back. It must also suit version 5.1."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The script comes on stdin, where no quoting rule, size limit or execution policy applies.
_BOOT = (
    ". ([scriptblock]::Create([IO.StreamReader]::new("
    "[Console]::OpenStandardInput(), [Text.Encoding]::UTF8).ReadToEnd())); exit $__hl_code"
)
ARGUMENTS = ["-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-Command", _BOOT]

_BEFORE = r"""
$OutputEncoding = [Text.UTF8Encoding]::new($false)
try { [Console]::OutputEncoding = $OutputEncoding } catch {}
$ProgressPreference = 'SilentlyContinue'
$global:LASTEXITCODE = 0
$__hl_own = @(Get-Variable).Name + '_', 'PSItem', 'Matches', 'foreach', 'switch'
"""
_AFTER = r"""
$__hl_code = 1
try {
    $__hl_ok = $true
    $null = [scriptblock]::Create($__hl_command)  # so that a syntax error quotes only the command
    . ([scriptblock]::Create($__hl_command + "`n`n" + '$__hl_ok = $?')) | Out-Default
    $__hl_code = if ($__hl_ok) { 0 } elseif ($LASTEXITCODE) { $LASTEXITCODE } else { 1 }
} catch {
    [Console]::Error.WriteLine($_.Exception.GetBaseException().Message)
} finally {
    $__hl_variables = Get-Variable
    & {
        Set-StrictMode -Off
        $ErrorActionPreference = 'SilentlyContinue'
        $fields = [Collections.Generic.List[string]]::new()
        function __hl_add($kind, $name, $value) { $fields.Add("$kind`0$name`0$value`0") }
        foreach ($one in [Environment]::GetEnvironmentVariables().GetEnumerator()) {
            __hl_add env $one.Key $one.Value
        }
        foreach ($one in $__hl_variables) {
            if ($__hl_own -notcontains $one.Name -and $one.Name -notlike '__hl_*') {
                $xml = [Management.Automation.PSSerializer]::Serialize($one.Value)
                __hl_add variable $one.Name $xml
            }
        }
        foreach ($one in $ExecutionContext.InvokeProvider.ChildItem.Get('function:', $false)) {
            if (!$one.ModuleName -and $one.Name -notlike '__hl_*') {
                __hl_add function $one.Name $one.Definition
            }
        }
        foreach ($one in $ExecutionContext.InvokeProvider.ChildItem.Get('alias:', $false)) {
            if (!$one.ModuleName) { __hl_add alias $one.Name $one.Definition }
        }
        $here = $ExecutionContext.SessionState.Path.CurrentFileSystemLocation.ProviderPath
        [IO.File]::WriteAllText($__hl_file, (-join $fields) + "$here`0")
    }
}
"""
_DEFINE = {
    "variable": "Set-Variable {} ([Management.Automation.PSSerializer]::Deserialize({}))",
    "function": "Set-Item -Force -LiteralPath ('function:' + {}) -Value {}",
    "alias": "Set-Alias -Force {} {}",
}


def quote(text: str) -> str:
    # PowerShell takes typographic quotes for plain ones.
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def join(argv: list[str]) -> str:
    return "& " + " ".join(map(quote, argv))


def script(state: dict[str, Any], command: str, file: str) -> str:
    """Restores `state`, runs the command and writes the next state to `file`."""
    steps = []
    for key in state["removed"]:
        kind, _, name = key.partition(" ")
        steps.append(f"Remove-Item -Force -ErrorAction Stop -LiteralPath {quote(f'{kind}:{name}')}")
    for name, value in state["variables"].items():
        steps.append(f"[Environment]::SetEnvironmentVariable({quote(name)}, {quote(value)})")
    steps += state["definitions"].values()
    lines = [f"$__hl_file = {quote(file)}; $__hl_command = {quote(command)}", _BEFORE]
    lines += [f"try {{ . ([scriptblock]::Create({quote(s)})) 2>$null }} catch {{}}" for s in steps]
    return "\n".join([*lines, _AFTER])


def parse(dump: str) -> dict[str, Any]:
    """The whole state of a shell that has ended. Raises ValueError if it was cut short."""
    *fields, directory, rest = dump.split("\0")
    if rest or len(fields) % 3:
        raise ValueError("cut short")
    variables, definitions = {}, {}
    for kind, name, value in zip(fields[::3], fields[1::3], fields[2::3]):
        if kind == "env":
            variables[name] = value
        else:
            definitions[f"{kind} {name}"] = _DEFINE[kind].format(quote(name), quote(value))
    return {"directory": directory, "variables": variables, "definitions": definitions}
