//! The HTTP routes and gRPC methods that the services answer. `./dev lint` checks the messages, against the protos.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use trueup_e2e::{GATEWAY, Run, SERVICES, World, http, project};
use trueup_sandbox::tool;

use crate::releases::Facts;

/// The world must have the Bundle `shop/app`.
pub async fn facts(world: &World) -> Result<Facts> {
    let mut facts = Facts::new();
    for (program, service) in SERVICES.into_iter().chain([GATEWAY]).zip(&world.services) {
        for path in ["/healthz", "/readyz", "/metrics"] {
            let reply = http()?.get(format!("http://127.0.0.1:{}{path}", service.port)).send().await?;
            facts.insert(format!("{program}: GET {path} on the admin port gives {}", reply.status()));
        }
    }

    let port = world.services[3].gateway_port;
    let token = &world.control_plane.token;
    for path in ["/", "/api/bundles", "/api/bundles/shop/app", "/api/bundles/shop/missing", "/api/stream"] {
        let get = || anyhow::Ok(http()?.get(format!("http://127.0.0.1:{port}{path}")));
        let status = get()?.send().await?.status();
        facts.insert(format!("{GATEWAY}: GET {path} without a token gives {status}"));
        let reply = get()?.bearer_auth(token).send().await?;
        let media = reply.headers().get("content-type").map_or(Ok("nothing"), |media| media.to_str())?;
        facts.insert(format!("{GATEWAY}: GET {path} gives {} as {media}", reply.status()));
    }

    let grpcurl = |flags: &str, what: &str| {
        let arguments = format!("-plaintext -H 'authorization: Bearer {token}' {flags} 127.0.0.1:{port} {what}");
        anyhow::Ok(Run::new(tool("grpcurl")?, Path::new("/nonexistent"), &arguments))
    };
    for service in grpcurl("", "list")?.ok().await?.stdout.lines() {
        for method in grpcurl("", &format!("list {service}"))?.ok().await?.stdout.lines() {
            facts.insert(format!("{GATEWAY}: {method} is listed"));
        }
    }
    let crd = std::fs::read_to_string(project("examples/no-status/crd.yaml"))?;
    for (method, request) in [
        ("grpc.health.v1.Health.Check", json!({})),
        ("trueup.gateway.v1.GatewayService.ListBundles", json!({})),
        ("trueup.gateway.v1.GatewayService.GetBundle", json!({"namespace": "shop", "name": "app"})),
        ("trueup.gateway.v1.GatewayService.StreamEvents", json!({})),
        ("trueup.gateway.v1.GatewayService.Diff", json!({"actual": "1", "desired": "2"})),
        ("trueup.gateway.v1.GatewayService.CheckCrd", json!({"documents": [crd]})),
    ] {
        grpcurl("-d @", method)?.stdin(request.to_string()).ok().await?;
        facts.insert(format!("{GATEWAY}: {method} answers"));
    }
    Ok(facts)
}
