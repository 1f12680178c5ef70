//! `release list`, `pull` and `add`. All work without a hub.

use anyhow::{Context, Result, bail};
use kube::Api;
use windlass_agent::client::plain;
use windlass_api::objects::{Cluster, Download, Release, ReleaseSpec, refusal_of};
use windlass_api::{Meta, Name};
use windlass_plan::{Objects, upgrade};
use windlass_release::{Installed, MIRROR, Upstream, catalogue, official};

use super::get;
use crate::arguments::{AddRelease, Format};
use crate::home::Home;
use crate::output::{BadInput, note, print, render, table};
use crate::progress::Board;
use crate::session::{Place, Session};

/// The hub's objects and the way to it; or else the releases that are built in or were made without a hub.
pub async fn known(home: &Home) -> Result<(Objects, Option<Session>)> {
    let Ok(session) = Session::open(home).await else {
        let all = home
            .cache()
            .remembered()?
            .into_iter()
            .chain(catalogue::built_in().iter().cloned());
        return Ok((all.map(Into::into).collect::<Objects>(), None));
    };
    Ok((session.snapshot().await?.objects, Some(session)))
}

/// The release that a user means, who may have left out its `v`.
pub fn find<'r>(
    releases: impl Iterator<Item = &'r Release> + Clone,
    name: &Name,
) -> Result<&'r Release> {
    let called = |name: String| {
        releases
            .clone()
            .find(|release| release.name().as_str() == name)
    };
    called(name.to_string())
        .or_else(|| called(format!("v{name}")))
        .ok_or_else(|| {
            let names = std::collections::BTreeSet::from_iter(
                releases.clone().map(|release| release.name().to_string()),
            );
            BadInput(format!(
                "there is no release {name}; choose one of {}",
                Vec::from_iter(names).join(", ")
            ))
            .into()
        })
}

/// Any release that this machine knows of.
pub async fn find_anywhere(home: &Home, name: &Name) -> Result<Release> {
    let ((objects, _), remembered) = (known(home).await?, home.cache().remembered()?);
    find(
        objects
            .releases
            .values()
            .chain(catalogue::built_in())
            .chain(&remembered),
        name,
    )
    .cloned()
}

pub async fn list(Place { home, namespace }: Place, format: Option<Format>) -> Result<()> {
    let (objects, _) = known(&home).await?;
    let mut releases: Vec<&Release> = objects.releases.values().collect();
    releases.sort_by_key(|release| release.spec.kubernetes);
    if let Some(format) = format {
        print(render(&get::list(&releases), format)?);
        return Ok(());
    }
    let runs = |cluster: &Cluster| {
        cluster
            .release()
            .map_or(&cluster.spec.release, |bound| &bound.name)
            .clone()
    };
    let has_node_on = |cluster: &Cluster, release: &Release| {
        objects
            .machines
            .values()
            .any(|it| it.spec.cluster.uid == cluster.id() && it.spec.release.uid == release.id())
    };
    let mut rows = vec![
        ["NAME", "KUBERNETES", "SIZE", "DOWNLOADED", "CLUSTERS"]
            .map(String::from)
            .into(),
    ];
    for release in &releases {
        let size = |it: Installed| format!("{} MB", it.artifacts.size() / 1_000_000);
        rows.push(vec![
            release.name().to_string(),
            release.spec.kubernetes.to_string(),
            home.cache()
                .locate(&release.spec)
                .map_or("none for this architecture".into(), size),
            if home.cache().installed(&release.spec).is_some() {
                "yes"
            } else {
                "no"
            }
            .into(),
            objects
                .clusters
                .values()
                .filter(|cluster| runs(cluster) == release.name() || has_node_on(cluster, release))
                .count()
                .to_string(),
        ]);
    }
    print(table(&rows));
    releases
        .iter()
        .filter(|it| it.is_deleting())
        .for_each(|it| note(format_args!("{} is being deleted.", it.subject())));

    let mut rows = vec![["CLUSTER", "RUNS", "CAN GO TO"].map(String::from).into()];
    for cluster in objects
        .clusters
        .values()
        .filter(|it| it.is_founded() && (namespace.is_none() || it.key().namespace == namespace))
    {
        let paths = releases
            .iter()
            .filter_map(|to| upgrade::path(&objects, cluster, &to.name()).ok());
        let ways: Vec<_> = paths.filter_map(|path| way(&path)).collect();
        let name = format!(
            "{}/{}",
            cluster.key().namespace_or_default(),
            cluster.name()
        );
        let ways = if ways.is_empty() {
            "nothing newer".into()
        } else {
            ways.join(", ")
        };
        rows.push(vec![
            name.trim_start_matches("default/").into(),
            runs(cluster).to_string(),
            ways,
        ]);
    }
    if rows.len() > 1 {
        print(format_args!("\n{}", table(&rows)));
    }
    Ok(())
}

/// Where a path ends, and what it passes.
pub fn way(path: &[&Release]) -> Option<String> {
    let (last, others) = path.split_last()?;
    let others =
        Vec::from_iter(others.iter().map(|release| release.name().to_string())).join(" and ");
    Some(if others.is_empty() {
        last.name().to_string()
    } else {
        format!("{} (by way of {others})", last.name())
    })
}

pub async fn pull(Place { home, .. }: Place, version: Name) -> Result<()> {
    let release = find_anywhere(&home, &version).await?;
    install(&home, &release.spec).await?;
    print(format_args!(
        "{} is in {}",
        release.name(),
        home.downloads.display()
    ));
    Ok(())
}

pub async fn add(Place { home, .. }: Place, asked: AddRelease) -> Result<()> {
    if let Some(refusal) = refusal_of(asked.version) {
        bail!(BadInput(refusal));
    }
    let name = asked
        .name
        .map_or_else(|| asked.version.to_string().parse(), Ok)?;
    let (objects, session) = known(&home).await?;
    let taken = || {
        BadInput(format!(
            "release/{name} is another release, and none can change; give --name another name"
        ))
    };
    if catalogue::built_in()
        .iter()
        .any(|release| release.name() == name)
    {
        bail!(taken());
    }
    let wish = official::Wish {
        kubernetes: asked.version,
        mirror: asked.mirror,
        registry: asked.registry,
        etcd: asked.etcd,
        coredns: asked.coredns,
        cni_plugins: asked.cni_plugins,
        runtime: (!asked.no_runtime).then_some((asked.containerd, asked.runc)),
        metrics_server: (!asked.no_metrics_server).then_some(asked.metrics_server),
    };
    home.create_cache()?;
    let step = Board::default().step(format!(
        "looking up the files of {} and their checksums",
        wish.kubernetes
    ));
    let described = official::describe(&wish, &home.cache(), &Upstream::new()?).await;
    let release = Release::new(
        name.as_str(),
        described.context(
            "cannot make the release; check the versions, and any --mirror or --registry",
        )?,
    );
    step.finish();
    if is_taken(&objects, &release) {
        bail!(taken());
    }
    install(&home, &release.spec).await?;
    match session {
        Some(session) => store(&session, &release).await,
        None => remember(&home, &release),
    }
}

/// Whether another release has its name.
pub fn is_taken(objects: &Objects, release: &Release) -> bool {
    objects
        .releases
        .values()
        .chain(catalogue::built_in())
        .any(|it| it.name() == release.name() && it.spec != release.spec)
}

/// Creates a Release, unless the store has it.
pub async fn store(session: &Session, release: &Release) -> Result<()> {
    let releases = Api::<Release>::all(session.client.clone());
    let outcome = match releases
        .get_opt(release.name().as_str())
        .await
        .map_err(plain)?
    {
        Some(stored) if stored.spec == release.spec => "is ready for use",
        Some(_) => bail!(BadInput(format!(
            "{} is another release, and none can change",
            release.subject()
        ))),
        None => releases
            .create(&Default::default(), release)
            .await
            .map(|_| "created")
            .map_err(plain)?,
    };
    print(format_args!("{} {outcome}", release.subject()));
    Ok(())
}

/// For when there is no hub to store it.
pub fn remember(home: &Home, release: &Release) -> Result<()> {
    print(format_args!(
        "{} is in {}",
        release.name(),
        home.downloads.display()
    ));
    if catalogue::built_in()
        .iter()
        .all(|built_in| built_in.name() != release.name())
    {
        home.cache().remember(release)?;
        note(
            "No hub is running here, so none has it yet. Run this again once one is, or start one from its bundle with `--bundle`.",
        );
    }
    Ok(())
}

/// Downloads what the cache lacks of a release, with progress.
pub async fn install(home: &Home, release: &ReleaseSpec) -> Result<Installed> {
    if let Some(installed) = home.cache().installed(release) {
        return Ok(installed);
    }
    home.create_cache()?;
    let (board, cache) = (Board::default(), home.cache());
    let artifacts = cache.locate(release)?.artifacts;
    let missing: Vec<_> = artifacts
        .files()
        .into_iter()
        .filter(|file| !cache.blobs().path(file.sha256).exists())
        .collect();
    let doing = if missing.is_empty() {
        "unpacking"
    } else {
        "downloading and unpacking"
    };
    let whole = board.step(format!("{doing} {}", release.kubernetes));
    let bar = |download: &Download| {
        (
            download.sha256,
            board.download(download.label().into(), download.size),
        )
    };
    let bars: std::collections::BTreeMap<_, _> = missing.into_iter().map(bar).collect();
    let advance = |file, bytes| {
        bars.get(&file)
            .into_iter()
            .for_each(|bar| bar.advance(bytes))
    };
    let installed = cache
        .install(release, &Upstream::new()?, advance)
        .await
        .with_context(|| {
            let mirror = if release.is_plain() {
                format!(", or set {MIRROR}")
            } else {
                String::new()
            };
            format!(
                "{} is not complete; run this again to resume{mirror}",
                release.kubernetes
            )
        })?;
    drop(bars);
    whole.finish();
    Ok(installed)
}
