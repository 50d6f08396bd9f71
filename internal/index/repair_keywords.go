package index

import (
	"slices"
	"strings"
)

// mendKeywords brings one schema's own keywords into JSON Schema 2020-12.
func (r *repair) mendKeywords(schema *node) {
	if !schema.is('{') {
		return
	}
	r.modernise(schema)
	for _, m := range slices.Backward(schema.members) { // so that dropping one skips none
		keyword, value := m.name, m.value
		if !shapeOf(keyword).admits(value) || keyword == "enum" && len(value.list()) == 0 {
			r.drop(schema, keyword)
		}
	}
	for _, child := range subschemas(schema) {
		if !oneSchema.admits(child) {
			*child = *shorthandSchema(child)
			r.did("replaced a value that is not a schema")
		}
	}
	r.mendRequired(schema)
	r.mendType(schema)
	if allowsType(schema, "array") && schema.get("items") == nil && schema.get("$ref") == nil {
		schema.set("items", newObject())
		r.did("gave an array its missing items")
	}
	if items := schema.get("items"); items.is('{') {
		r.mendType(items)
		r.splitUnion(items)
	}
}

// shorthandSchema reads {"path": "string"} as it was meant.
func shorthandSchema(value *node) *node {
	if name := standardType(value.text()); name != "" {
		return newObject().set("type", newString(name))
	}
	return newObject()
}

// modernise rewrites the forms of older drafts that 2020-12 forbids.
func (r *repair) modernise(schema *node) {
	if tuple := schema.get("items"); len(tuple.list()) > 0 {
		// Positions would be exact in prefixItems, but not every API knows it.
		schema.set("items", newObject().set("anyOf", tuple))
		schema.take("additionalItems")
		r.did("rewrote tuple items as a choice")
	}
	for _, bound := range [...]struct{ flag, limit string }{{"exclusiveMinimum", "minimum"}, {"exclusiveMaximum", "maximum"}} {
		if schema.get(bound.flag).is('t') && schema.get(bound.limit).is('0') {
			schema.set(bound.flag, schema.take(bound.limit))
			r.did("rewrote a boolean " + bound.flag)
		}
	}
	for name, property := range schema.get("properties").all() {
		if !property.get("required").isBool() {
			continue
		}
		if property.take("required").is('t') {
			require(schema, name)
		}
		r.did("moved a boolean required to its object's list")
	}
}

func require(schema *node, name string) {
	if !schema.get("required").is('[') {
		schema.set("required", newArray())
	}
	required := schema.get("required")
	required.elements = append(required.elements, newString(name))
}

func (r *repair) mendRequired(schema *node) {
	required := schema.get("required")
	if required == nil {
		return
	}
	seen := map[string]bool{}
	required.elements = slices.DeleteFunc(required.elements, func(name *node) bool {
		unwanted := !name.is('"') || seen[name.scalar]
		seen[name.text()] = true
		if unwanted {
			r.did("tidied a required list")
		}
		return unwanted
	})
}

func (r *repair) mendType(schema *node) {
	if schema.get("type") == nil {
		return
	}
	written := typesOf(schema)
	var names []string
	for _, name := range written {
		if name = standardType(name); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	switch {
	case len(names) == 0 || slices.Contains(names, ""):
		r.drop(schema, "type")
	case !slices.Equal(names, written):
		setTypes(schema, names)
		r.did("corrected a type's name")
	}
}

func standardType(name string) string {
	switch name = strings.ToLower(name); name {
	case "object", "array", "string", "number", "integer", "boolean", "null":
		return name
	case "dict", "map":
		return "object"
	case "list":
		return "array"
	case "str":
		return "string"
	case "float", "double":
		return "number"
	case "int", "long":
		return "integer"
	case "bool":
		return "boolean"
	}
	return ""
}

func setTypes(schema *node, names []string) {
	list := newArray()
	for _, name := range names {
		list.elements = append(list.elements, newString(name))
	}
	if len(names) == 1 {
		list = list.elements[0]
	}
	schema.set("type", list)
}

// splitUnion gives an array's items one type, or a choice of schemas with one
// each: Gemini refuses a list of types there that includes object.
func (r *repair) splitUnion(items *node) {
	if !items.get("type").is('[') || !allowsType(items, "object") {
		return
	}
	r.did("rewrote a list of types in an array's items")
	names := slices.DeleteFunc(typesOf(items), func(name string) bool { return name == "null" })
	if len(names) == 1 {
		setTypes(items, names)
		return
	}
	items.take("type")
	if items.get("anyOf") != nil {
		return
	}
	keywordsOf := map[string][]string{"object": {"properties", "required", "patternProperties", "additionalProperties"}, "array": {"items"}}
	choices := newArray()
	for _, name := range names {
		choice := newObject().set("type", newString(name))
		for _, keyword := range keywordsOf[name] {
			if value := items.take(keyword); value != nil {
				choice.set(keyword, value)
			}
		}
		choices.elements = append(choices.elements, choice)
	}
	items.set("anyOf", choices)
}
