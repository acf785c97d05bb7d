//! The observations at each host, so that a small part of a large cluster is quick to score.

use crate::infer::blame::Observation;
use crate::model::{ByHost, HostId};

pub struct Index<'a> {
    observations: &'a [Observation],
    /// Indexes into `observations`, grouped by host, and where each host's group starts.
    places: Vec<usize>,
    starts: Vec<usize>,
}

impl<'a> Index<'a> {
    pub fn new(observations: &'a [Observation]) -> Self {
        let ends = || {
            observations
                .iter()
                .zip(0..)
                .flat_map(|(it, place)| [(it.from.0, place), (it.to.0, place)])
        };
        let mut starts = vec![0; ends().map(|(host, _)| host + 2).max().unwrap_or(1)];
        ends().for_each(|(host, _)| starts[host + 1] += 1);
        (1..starts.len()).for_each(|host| starts[host] += starts[host - 1]);
        let (mut places, mut free) = (vec![0; 2 * observations.len()], starts.clone());
        ends().for_each(|(host, place)| {
            places[free[host]] = place;
            free[host] += 1;
        });
        Self { observations, places, starts }
    }

    /// One more than the highest host id that has an observation.
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostId> {
        (0..self.len()).map(HostId).filter(|host| !self.of(*host).is_empty())
    }

    pub fn of(&self, host: HostId) -> &[usize] {
        self.starts.get(host.0..host.0 + 2).map_or(&[], |span| &self.places[span[0]..span[1]])
    }

    /// The observations with an end among `hosts`, in order.
    /// With `only_leaving`, some or all of those that have both ends there are left out.
    pub fn near(&self, hosts: &[HostId], only_leaving: bool) -> Vec<usize> {
        // Sorting suits a few hosts. For much of the cluster, one pass over all is quicker.
        if 8 * hosts.len() < self.len() {
            let mut near: Vec<usize> =
                hosts.iter().flat_map(|host| self.of(*host)).copied().collect();
            near.sort_unstable();
            near.dedup();
            return near;
        }
        let mut is_held = ByHost::from(vec![false; self.len()]);
        hosts.iter().for_each(|host| is_held[*host] = true);
        let is_near = |it: &Observation| {
            let (from, to) = (is_held[it.from], is_held[it.to]);
            from != to || from && !only_leaving
        };
        (0..self.observations.len()).filter(|place| is_near(&self.observations[*place])).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::infer::blame::Span;

    #[test]
    fn few_hosts_and_many_get_the_observations_that_a_plain_search_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let observe = |_| {
                Observation::of(
                    (HostId(random.usize(..40)), HostId(random.usize(..40))),
                    true,
                    Span::NEVER,
                )
            };
            let all: Vec<_> = (0..60).map(observe).collect();
            let index = Index::new(&all);
            let share = random.f64().powi(2);
            let hosts: Vec<_> = index.hosts().filter(|_| random.f64() < share).collect();
            let ends =
                |place: &usize| [all[*place].from, all[*place].to].map(|end| hosts.contains(&end));
            let near: Vec<_> = (0..60).filter(|place| ends(place) != [false; 2]).collect();
            assert_eq!(index.near(&hosts, false), near);
            let leaving = |places: Vec<usize>| -> Vec<_> {
                places.into_iter().filter(|place| ends(place) != [true; 2]).collect()
            };
            assert_eq!(leaving(index.near(&hosts, true)), leaving(near));
        }
    }
}
