package index

import (
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

var combinators = [...]string{"allOf", "anyOf", "oneOf"}

// A shape is the form of a JSON Schema keyword's value.
type shape int

const (
	otherShape shape = iota
	oneSchema
	schemaList
	schemaMap
	textShape
	numberShape
	booleanShape
	listShape
)

func shapeOf(keyword string) shape {
	switch keyword {
	case "items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames", "unevaluatedProperties", "unevaluatedItems":
		return oneSchema
	case "allOf", "anyOf", "oneOf", "prefixItems":
		return schemaList
	case "properties", "patternProperties", "$defs", "definitions", "dependentSchemas":
		return schemaMap
	case "description", "title", "format", "pattern", "$ref", "$schema", "$id", "$comment":
		return textShape
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties":
		return numberShape
	case "uniqueItems", "deprecated", "readOnly", "writeOnly":
		return booleanShape
	case "required", "enum", "examples":
		return listShape
	}
	return otherShape
}

func (s shape) admits(value *node) bool {
	switch s {
	case oneSchema:
		return value.is('{') || value.isBool()
	case schemaList:
		return len(value.list()) > 0
	case schemaMap:
		return value.is('{')
	case textShape:
		return value.is('"')
	case numberShape:
		return value.is('0')
	case booleanShape:
		return value.isBool()
	case listShape:
		return value.is('[')
	}
	return true
}

// subschemas yields the schemas directly inside schema, each with its keyword.
// Defaults, examples and enums are data, however much they look like schemas.
func subschemas(schema *node) iter.Seq2[string, *node] {
	return func(yield func(string, *node) bool) {
		for keyword, value := range schema.all() {
			var children []*node
			switch shapeOf(keyword) {
			case oneSchema:
				children = []*node{value}
			case schemaList:
				children = value.list()
			case schemaMap:
				for _, child := range value.all() {
					children = append(children, child)
				}
			}
			for _, child := range children {
				if !yield(keyword, child) {
					return
				}
			}
		}
	}
}

// walk visits schema and every schema inside it, parents first.
func walk(schema *node, visit func(*node)) {
	visit(schema)
	for _, child := range subschemas(schema) {
		walk(child, visit)
	}
}

// typesOf returns the names in a schema's type, be it one or a list.
func typesOf(schema *node) []string {
	declared := schema.get("type")
	if declared.is('"') {
		return []string{declared.scalar}
	}
	var names []string
	for _, name := range declared.list() {
		names = append(names, name.text())
	}
	return names
}

func allowsType(schema *node, name string) bool { return slices.Contains(typesOf(schema), name) }

func requiredBy(schema *node) map[string]bool {
	required := map[string]bool{}
	for _, name := range schema.get("required").list() {
		required[name.text()] = true
	}
	return required
}

// references finds what the $ref keywords of one schema document point at.
type references struct {
	root  *node
	named map[string]*node // by $id and by #anchor; filled on first need
}

// target returns the schema that ref points at, or nil. Nothing is ever fetched.
func (r *references) target(ref string) *node {
	document, fragment, _ := strings.Cut(ref, "#")
	if fragment != "" && fragment[0] != '/' {
		return r.byName("#" + fragment)
	}
	at := r.root
	if document != "" {
		at = r.byName(document)
	}
	if decoded, err := url.PathUnescape(fragment); err == nil {
		fragment = decoded
	}
	for _, step := range strings.Split(fragment, "/")[1:] {
		if position, err := strconv.Atoi(step); err == nil && position >= 0 && position < len(at.list()) {
			at = at.elements[position]
		} else {
			at = at.get(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
		}
	}
	if !oneSchema.admits(at) {
		return nil
	}
	return at
}

func (r *references) byName(name string) *node {
	if r.named == nil {
		r.named = map[string]*node{}
		walk(r.root, func(schema *node) {
			r.named[strings.TrimSuffix(schema.get("$id").text(), "#")] = schema
			r.named["#"+schema.get("$anchor").text()] = schema
		})
	}
	return r.named[name]
}

// broken reports whether schema has a $ref that leads nowhere.
func (r *references) broken(schema *node) bool {
	ref := schema.get("$ref")
	return ref != nil && r.target(ref.text()) == nil
}

// maxReferenceChain ends a chain of references that goes round in a circle.
const maxReferenceChain = 8

// follow returns the schema that a reference stands for, or schema itself.
func (r *references) follow(schema *node) *node {
	for range maxReferenceChain {
		ref := schema.get("$ref")
		if ref == nil || r.broken(schema) {
			break
		}
		schema = r.target(ref.text())
	}
	return schema
}
