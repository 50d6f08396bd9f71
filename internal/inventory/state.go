package inventory

import (
	"fmt"

	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/redact"
)

// applySwitches applies the user's overrides, and finds what turns each server off.
func (inv *Inventory) applySwitches() {
	for _, e := range inv.entries {
		if inv.read.policy.Override(e.Server) {
			e.off = `it is turned off under "overrides" in ` + config.SettingsPath(inv.options.Dirs) + enableHint(e)
		}
	}
	for _, file := range inv.read.files {
		for _, toggle := range file.Switches {
			inv.applySwitch(file, toggle)
		}
	}
	for _, e := range inv.entries {
		if e.Disabled && e.off == "" {
			e.off = "it is turned off in " + e.Source + enableHint(e)
		}
	}
}

func enableHint(e *entry) string {
	return "; run `kitbag enable " + e.ID + "`"
}

func (inv *Inventory) applySwitch(file *config.File, toggle config.Switch) {
	listed := setOf(toggle.Names)
	servesHost := file.Host.ID == inv.options.Host && toggle.Effect == config.EffectOff
	for _, e := range inv.entries {
		reached := toggle.Everywhere || servesHost || e.Host == file.Host.ID
		// A project's switches need no approval, so they reach nothing but the project's own entries.
		if !reached || (toggle.ProjectOnly || file.Folder != "" && !file.Trusted) && !e.Origin.Repository {
			continue
		}
		named := listed[e.Name] || toggle.Everywhere && (listed[e.ID] || listed[e.Label()])
		switch {
		case toggle.Effect == config.EffectOn && named && e.off == "":
			e.Disabled = false
		case toggle.Effect == config.EffectOff && named && file.Policy != nil:
			e.off = fmt.Sprintf("it is listed under %q in %s", toggle.Key, file.Path) + enableHint(e)
		case toggle.Effect == config.EffectOff && named:
			e.off = fmt.Sprintf("it is listed under %q in %s; take it off that list", toggle.Key, file.Path)
		case toggle.Effect == config.EffectOnly && !named:
			e.off = fmt.Sprintf("it is not listed under %q in %s; add it to that list", toggle.Key, file.Path)
		}
	}
}

// settle gives an entry its state: the first that applies.
func (inv *Inventory) settle(e *entry) {
	inspection := e.Inspect(inv.surroundings(e.Server))
	e.Fingerprint = inspection.Fingerprint
	for _, path := range inspection.Files {
		inv.read.stamps.take(path)
	}
	if e.fault.Message == "" && inspection.Err != nil && e.off == "" && e.shadow == "" {
		e.fault = config.Finding{File: e.Source, Line: e.Line, Level: config.LevelError, Message: inspection.Err.Error()}
	}
	switch {
	case e.off != "":
		e.State, e.Problem = config.StateDisabled, e.off
	case e.self:
		e.State, e.Problem = config.StateSelf, "it leads back to kitbag, which does not connect to itself"
	case e.shadow != "":
		e.State, e.Problem = config.StateShadowed, "it is shadowed by "+e.shadow+"; rename one of the two to use both"
	case e.fault.Message != "":
		e.State, e.Problem = config.StateInvalid, redact.Value(e.fault.String())
	case inv.read.policy.Unknown:
		e.State, e.Problem = config.StateInvalid, "nothing runs until the settings file is mended, because its restrictions cannot be read: "+
			redact.Value(inv.read.file(config.SettingsPath(inv.options.Dirs)).Damage.String())
	case !e.Trusted:
		cause := "it needs approval"
		if inv.read.approvals.Knows(e.claim) {
			cause = "it has changed since it was approved"
		}
		e.State, e.Problem, e.Warnings = config.StateUntrusted, fmt.Sprintf("%s; run `kitbag trust %s`", cause, e.ID), inspection.Warnings
	default:
		e.State, e.Warnings = config.StateReady, inspection.Warnings
	}
}

func (e *entry) valueFindings() []config.Finding {
	var findings []config.Finding
	for _, warning := range e.Warnings {
		findings = append(findings, config.Finding{File: e.Source, Line: e.Line, Level: config.LevelWarning, Message: fmt.Sprintf("server %q: %s", e.Name, warning)})
	}
	return findings
}
