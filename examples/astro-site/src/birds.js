import { getCollection } from "astro:content";

/** Returns every bird in the guide, the largest flock first. */
export async function getBirds() {
  const birds = await getCollection("birds");
  return birds.sort((a, b) => b.data.flock - a.data.flock);
}
