//! Plans that no coordinator of ours would make, sent to an embedded worker.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::prelude::SessionContext;
use datafusion_distributed::{ChannelResolver, MaybeEncoded, SetPlanRequest, TaskKey};
use furldb::Database;
use futures::StreamExt;
use http::{HeaderMap, HeaderValue};

use crate::error::words;
use crate::link::{Link, QUERY};
use crate::network::{Network, url};
use crate::{Token, Worker, WorkerOptions, limits};

/// What a fresh worker that has the token `right` says to an encoded plan.
async fn offer(token: &str, plan: Vec<u8>) -> Result<Result<(), String>> {
    let folder = tempfile::tempdir()?;
    let database = Database::open(folder.path()).expect("a database");
    let worker = Worker::bind(database, ([127, 0, 0, 1], 0).into(), WorkerOptions::new(Token::new("right")?))?;
    let url = url(&worker.address().to_string())?;
    tokio::spawn(worker.serve(std::future::pending()));
    let headers = HeaderMap::from_iter([(QUERY, HeaderValue::from(1))]);
    let link = Link::new(Arc::new(Network::new(Token::new(token)?, None)), &headers);
    let request = SetPlanRequest {
        task_key: TaskKey { query_id: uuid::Uuid::nil(), stage_id: 1, task_number: 0 },
        task_count: 1,
        plan: MaybeEncoded::Encoded(plan),
        work_unit_feed_declarations: Vec::new(),
        target_worker_url: url.clone(),
        query_start_time_ns: 0,
    };
    let (more, context) = (futures::stream::empty().boxed(), SessionContext::new().task_ctx());
    let mut client = link.get_worker_client_for_url(&url).await?;
    let reply = client.coordinator_channel(Default::default(), request, more, ExecutionPlanMetricsSet::new(), &context);
    Ok(reply.await.map(drop).map_err(|error| words(&error)))
}

async fn encoded(sql: &str) -> Result<Vec<u8>> {
    let context = SessionContext::new();
    MaybeEncoded::Decoded(context.sql(sql).await?.create_physical_plan().await?).encode(&context.task_ctx())
}

#[tokio::test]
async fn a_plan_needs_the_token() -> Result<()> {
    let plan = encoded("SELECT * FROM (VALUES (1), (2))").await?;
    assert_eq!(offer("right", plan.clone()).await?, Ok(()));
    for wrong in ["wrong", "righ", "rights"] {
        assert!(offer(wrong, plan.clone()).await?.unwrap_err().contains("it refused the token"));
    }
    Ok(())
}

#[tokio::test]
async fn a_plan_that_writes_is_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let plan = encoded(&format!("COPY (SELECT 1) TO '{}'", folder.path().join("out.csv").display())).await?;
    let refusal = offer("right", plan).await?.unwrap_err();
    assert!(refusal.contains("it refused the plan") && refusal.contains("DataSinkExec"), "{refusal}");
    assert_eq!(std::fs::read_dir(folder.path())?.count(), 0);
    Ok(())
}

#[tokio::test]
async fn a_plan_that_names_a_file_is_refused() -> Result<()> {
    let (folder, context) = (tempfile::tempdir()?, SessionContext::new());
    let path = folder.path().join("keys.csv").display().to_string();
    std::fs::write(&path, "k\n1\n")?;
    let plan = context.read_csv(path, Default::default()).await?.create_physical_plan().await?;
    let refusal = offer("right", MaybeEncoded::Decoded(plan).encode(&context.task_ctx())?).await?.unwrap_err();
    assert!(refusal.contains("it refused the plan"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn a_request_that_is_too_large_or_malformed_is_refused() -> Result<()> {
    let refusal = offer("right", vec![0; limits::REQUEST_BYTES + 1]).await?.unwrap_err();
    assert!(refusal.contains("too large"), "{refusal}");
    let refusal = offer("right", vec![0xff; 100]).await?.unwrap_err();
    assert!(refusal.contains("decode"), "{refusal}");
    Ok(())
}

#[test]
fn a_token_is_never_shown() -> Result<()> {
    let cluster = crate::Cluster::new(["localhost:7001"], crate::ClusterOptions::new(Token::new("swordfish")?))?;
    assert!(!format!("{cluster:?}").contains("swordfish"));
    assert!(!Token::new("sword fish").unwrap_err().to_string().contains("sword"));
    Ok(())
}
