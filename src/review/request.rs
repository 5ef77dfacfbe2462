//! Reads the request in an AdmissionReview, in one pass over the body.

use crate::{
    change::{Meaning, User, Write},
    json::{Json, Reader, SyntaxError, text_of},
    kubernetes::{Resource, Subresource},
    object::{Object, Subject},
};

/// Why a body is not an AdmissionReview.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("the body is empty")]
    Empty,
    #[error("the body is not UTF-8: {0}")]
    Encoding(#[from] simdutf8::compat::Utf8Error),
    #[error("the body is not valid JSON: {0}")]
    Syntax(#[from] SyntaxError),
    #[error("the body is not an AdmissionReview: {0}")]
    Shape(&'static str),
}

/// A review's fields, before they are checked.
#[derive(Default)]
struct Review<'a> {
    api_version: Option<Json<'a>>,
    own_kind: Option<Json<'a>>,
    has_request: bool,
    uid: Option<Json<'a>>,
    operation: Option<Json<'a>>,
    kind: Option<Json<'a>>,
    resource: Option<Json<'a>>,
    request_resource: Option<Json<'a>>,
    subresource: Option<Json<'a>>,
    name: Option<Json<'a>>,
    namespace: Option<Json<'a>>,
    user_info: Option<Json<'a>>,
    dry_run: Option<Json<'a>>,
    options: Option<Json<'a>>,
    new: Object<'a>,
    old: Object<'a>,
    has_odd_object: bool,
}

impl<'a> Review<'a> {
    fn read(&mut self, reader: &mut Reader<'a>) -> Result<bool, SyntaxError> {
        reader.object(|key, reader| {
            match &*key {
                "apiVersion" => self.api_version = reader.optional()?,
                "kind" => self.own_kind = reader.optional()?,
                "request" => self.has_request = reader.object(|key, reader| self.read_request_field(&key, reader))?,
                _ => reader.skip()?,
            }
            Ok(())
        })
    }

    fn read_request_field(&mut self, key: &str, reader: &mut Reader<'a>) -> Result<(), SyntaxError> {
        let field = match key {
            "object" | "oldObject" => {
                let (slot, other) =
                    if key == "object" { (&mut self.new, &self.old) } else { (&mut self.old, &self.new) };
                let (object, json) = reader.spanned(|reader| Object::read(reader, other))?;
                self.has_odd_object |= json.non_null().is_some_and(|json| !json.is_object());
                *slot = object;
                return Ok(());
            }
            "uid" => &mut self.uid,
            "operation" => &mut self.operation,
            "kind" => &mut self.kind,
            "resource" => &mut self.resource,
            "requestResource" => &mut self.request_resource,
            "subResource" => &mut self.subresource,
            "name" => &mut self.name,
            "namespace" => &mut self.namespace,
            "userInfo" => &mut self.user_info,
            "dryRun" => &mut self.dry_run,
            "options" => &mut self.options,
            _ => return reader.skip(),
        };
        reader.optional().map(|value| *field = value)
    }

    fn into_write(self) -> Result<Write<'a>, &'static str> {
        let require = |is_met: bool, complaint| if is_met { Ok(()) } else { Err(complaint) };
        require(text_of(self.own_kind) == "AdmissionReview", "its `kind` must be AdmissionReview")?;
        require(text_of(self.api_version) == "admission.k8s.io/v1", "its `apiVersion` must be admission.k8s.io/v1")?;
        require(self.has_request, "it has no `request`")?;
        require(!self.has_odd_object, "`request.object` and `request.oldObject` must be objects or null")?;
        let part = |json: Option<Json<'a>>, key| json.and_then(|json| json.get(key)?.text());
        let plural = part(self.resource, "resource").ok_or("it has no `request.resource.resource`")?;
        let resource = Resource::new(&part(self.resource, "group").unwrap_or_default(), &plural);
        let name =
            Some(text_of(self.name)).filter(|name| !name.is_empty()).unwrap_or_else(|| self.new.meta_text("name"));
        let generate_name = self.new.meta_text("generateName");
        let namespace = if !resource.is("namespaces") {
            text_of(self.namespace)
        } else if name.is_empty() {
            // The five generated characters come after the mutating webhooks.
            generate_name.clone() + "xxxxx"
        } else {
            name.clone()
        };
        let version = part(self.resource, "version").unwrap_or_default();
        let converted_from = part(self.request_resource, "version").filter(|requested| *requested != version);
        Ok(Write {
            converted_from,
            uid: self.uid.and_then(Json::text).ok_or("it has no `request.uid`")?,
            operation: text_of(self.operation)
                .parse()
                .map_err(|_| "`request.operation` must be CREATE, UPDATE, DELETE or CONNECT")?,
            subject: Subject {
                kind: part(self.kind, "kind").ok_or("it has no `request.kind.kind`")?,
                version,
                resource,
                namespace,
                name,
                generate_name,
            },
            subresource: Subresource::named(&text_of(self.subresource)),
            user: self.user_info.map(User::read).unwrap_or_default(),
            dry_run: self.dry_run.is_some_and(|json| json.raw() == "true"),
            field_manager: part(self.options, "fieldManager").filter(|name| !name.is_empty()),
            new: self.new,
            old: self.old,
            meaning: Meaning::default(),
        })
    }
}

impl<'a> Write<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, ParseError> {
        if body.is_empty() {
            return Err(ParseError::Empty);
        }
        let mut review = Review::default();
        Reader::whole(simdutf8::compat::from_utf8(body)?, |reader| review.read(reader))?;
        review.into_write().map_err(ParseError::Shape)
    }
}
