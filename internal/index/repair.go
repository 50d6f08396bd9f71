package index

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Repair makes a tool safe to hand to a host. Hosts check a tools/list answer as
// a whole, and model APIs a request as a whole, so one faulty tool would cost
// the agent every other.
//
// A sound tool comes back with the same bytes and no note. No repair renames a
// parameter or changes what an argument means, so calls pass unchanged and the
// server stays their judge. Where no such repair exists, ok is false and the note says why.
func Repair(t Tool) (repaired Tool, note string, ok bool) {
	var r repair
	definition, err := parseNode(t.Raw)
	if err != nil {
		if definition, err = parseNode(t.Raw, jsontext.AllowInvalidUTF8(true)); err != nil {
			return t, "its definition is not valid JSON: " + err.Error(), false
		}
		r.did("replaced text that is not valid Unicode")
	}
	r.mendDefinition(definition)
	if err := r.mendInput(definition); err != nil {
		return t, err.Error(), false
	}
	if len(r.notes) == 0 {
		return t, "", true
	}
	if repaired, err = ParseTool(definition.raw()); err != nil {
		return t, err.Error(), false
	}
	return repaired, strings.Join(r.notes, "; "), true
}

type repair struct {
	notes []string
	refs  *references
}

func (r *repair) did(note string) {
	if !slices.Contains(r.notes, note) {
		r.notes = append(r.notes, note)
	}
}

func (r *repair) drop(from *node, name string) {
	from.take(name)
	r.did("dropped a malformed " + name)
}

// mendDefinition drops the optional members that a host's parser would stumble on.
func (r *repair) mendDefinition(definition *node) {
	keepIf := func(from *node, sound func(*node) bool, names ...string) {
		for _, name := range names {
			if value := from.get(name); value != nil && !sound(value) {
				r.drop(from, name)
			}
		}
	}
	keepIf(definition, textShape.admits, "title", "description")
	keepIf(definition, schemaMap.admits, "annotations", "outputSchema", "execution", "_meta")
	keepIf(definition, listShape.admits, "icons")
	keepIf(definition.get("annotations"), textShape.admits, "title")
	keepIf(definition.get("annotations"), booleanShape.admits, "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
	// Clients compile it, and results are checked against it, so a guess at its meaning would not be safe.
	keepIf(definition, compiles, "outputSchema")
	r.spellOutProperties(definition.get("outputSchema"))
}

// compiles reports whether a validator can take a schema as it is.
func compiles(root *node) bool {
	refs, sound := &references{root: root}, true
	walk(root, func(schema *node) {
		sound = sound && (oneSchema.admits(schema) || schemaList.admits(schema)) && !refs.broken(schema) &&
			!slices.ContainsFunc(typesOf(schema), func(name string) bool { return name == "" || name != standardType(name) })
		for keyword, value := range schema.all() {
			sound = sound && (keyword == "items" || shapeOf(keyword).admits(value))
		}
	})
	return sound
}

func (r *repair) mendInput(definition *node) error {
	root := definition.get("inputSchema")
	if root == nil || root.is('n') || root.is('t') {
		root = newObject().set("type", newString("object")).set("properties", newObject())
		definition.set("inputSchema", root)
		r.did("added the missing inputSchema")
	}
	if !root.is('{') {
		return errors.New("its inputSchema is not a schema")
	}
	r.refs = &references{root: root}
	walk(root, r.mendKeywords)
	if err := r.flattenRoot(root); err != nil {
		return err
	}
	r.declareRequired(root, "")
	// Last, since the steps above move things that a reference may point at.
	walk(root, func(schema *node) {
		if r.refs.broken(schema) {
			schema.take("$ref")
			r.did("dropped a $ref that leads nowhere")
		}
	})
	r.spellOutProperties(root)
	for name := range root.get("properties").all() {
		if !portableName(name) {
			return fmt.Errorf("model APIs refuse its parameter name %q: the server must use 1 to 64 letters, digits, _, . or -", Summary(name, 80))
		}
	}
	return nil
}

func portableName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	return name != "" && len(name) <= 64 && strings.Trim(name, allowed) == ""
}

// spellOutProperties is for the TypeScript SDK, which takes only objects as a root's properties.
func (r *repair) spellOutProperties(root *node) {
	for _, property := range root.get("properties").all() {
		if !property.isBool() {
			continue
		}
		schema := newObject()
		if property.is('f') {
			schema.set("not", newObject())
		}
		*property = *schema
		r.did("wrote a boolean schema as an object")
	}
}

// declareRequired gives a schema to each required property that has none.
// Within a combinator or a condition, the declaration may well be elsewhere.
func (r *repair) declareRequired(schema *node, under string) {
	if under != "" && under != "properties" && under != "items" {
		return
	}
	properties := schema.get("properties")
	elsewhere := slices.ContainsFunc([]string{"$ref", "allOf", "anyOf", "oneOf", "patternProperties"}, func(keyword string) bool { return schema.get(keyword) != nil })
	for _, name := range schema.get("required").list() {
		if properties != nil && !elsewhere && properties.get(name.text()) == nil {
			properties.set(name.text(), newObject())
			r.did("declared a required property that was missing")
		}
	}
	for keyword, child := range subschemas(schema) {
		r.declareRequired(child, keyword)
	}
}
